"""Pooled results, and the analyses that follow from one."""
