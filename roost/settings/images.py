"""Pulling and building images."""

from roost.settings.base import env

MAX_IMAGE_GIB = env.int("ROOST_MAX_IMAGE_GIB", 20)
