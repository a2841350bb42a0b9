DATETIME_FORMAT = "j M Y, H:i:s"  # bills go by the second
