"""The migrator for one Proxmox VE cluster."""
