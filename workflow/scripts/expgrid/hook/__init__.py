"""What is loaded into every Python of a task, to see which code it uses.

A launch copies this package into the results folder, where containers can reach it. It runs in
the user's interpreters, from 3.8 on. So it imports only its own modules, by relative names, and
the few of the standard library that no project would shadow with a file of its own.
"""
