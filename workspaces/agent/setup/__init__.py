"""What a new workspace does once it runs: install dotfiles, clone a repository and run a script."""
