"""How clients reach the room: the role table, the handlers and the link to the relay."""
