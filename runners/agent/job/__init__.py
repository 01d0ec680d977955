"""What runs inside a job, under the job's interpreter: Python 3.9 or later, with the standard library and pytest only.

The runner copies this folder, so nothing here may import the rest of dukou.
"""
