"""`sifivits ui`: a page on which to try voices."""
