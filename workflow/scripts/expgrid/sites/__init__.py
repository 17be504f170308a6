"""The site file: where tasks run, never what they compute."""
