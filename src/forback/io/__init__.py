"""Files: models, tables and FASTA."""
