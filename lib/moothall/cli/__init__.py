"""What every `moothall` command shares: parsing, the process, standard input and safe output."""
