"""Teams: keys and certificates, a device's membership, and the client of the directory."""
