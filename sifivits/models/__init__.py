"""The networks of VITS2. They know nothing of files or devices."""
