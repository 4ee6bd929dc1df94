"""`sifivits eval`: a voice measured beside its recordings."""
