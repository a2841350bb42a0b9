"""The host side: runtimes, disks, network and the relay. No Django."""
