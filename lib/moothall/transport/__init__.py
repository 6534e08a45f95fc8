"""Carries calls and streams between programs, over gRPC, HTTP and WebSocket."""
