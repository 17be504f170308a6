"""Read the YAML files that users write: values stay text, and every error names its line."""
