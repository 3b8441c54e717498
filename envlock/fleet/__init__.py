"""Hosts: snapshots, inventories and drift."""
