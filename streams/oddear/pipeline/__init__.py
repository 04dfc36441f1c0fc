"""Analyse and judge, which know nothing of Kafka."""
