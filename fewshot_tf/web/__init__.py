"""What any local web server of this package needs: a port, uvicorn, and checks on who is asking."""
