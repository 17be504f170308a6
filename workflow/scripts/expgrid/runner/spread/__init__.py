"""An attempt on several hosts: a relay stands in for the command, and an agent runs it on each."""
