"""Where the cases come from: sample files, our own configs, and random chains."""
