"""`make gpu-check`: is each path right on this GPU, and how fast is it?"""
