"""Measures of speech, from arrays of samples. Training and `sifivits eval` share them."""
