"""The relay: one socket per stream on the host, one multiplexed byte stream per guest."""
