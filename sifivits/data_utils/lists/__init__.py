"""Corpora in the forms that people have them, as rows: which audio, by whom, saying what."""
