"""The console, the signing pad and the page of `record`: ES modules, served as they are."""
