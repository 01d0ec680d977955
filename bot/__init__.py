"""The shell: forges, git, the store, the reconciler, the merge queue, the web server and the CLI."""
