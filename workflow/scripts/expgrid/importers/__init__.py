"""Turn the job files of other launchers into grid files.

Each format has a module with `convert(request)`. Imported grids run `bin_folder` and `run_script`
with `python -m`, so the names and arguments of those two are part of users' versions.
"""
