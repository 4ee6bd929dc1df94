"""Piper's voices: reading them, and turning one into a voice of ours."""
