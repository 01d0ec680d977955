"""Comparing a PR's sources in a process of their own.

A kilobyte of Python can cost the compiler gigabytes, and a few more can cost it minutes in which no other thread runs.
"""
