"""Typed settings, and how files, recipes and the command line become them."""

from sifivits.config.loading import load_config
from sifivits.config.schema import Config

__all__ = ["Config", "load_config"]
