"""Reads the files of a disk that no guest runs on. It runs in a jail on the host, and answers as an agent does."""
