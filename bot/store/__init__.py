"""Durable state in Redis or Valkey."""
