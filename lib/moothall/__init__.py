"""What Moothall's services and clients share. The SDK is `moothall.client`."""
