collect_ignore = ["cases"]  # test_device.py runs them, in a process of their own
