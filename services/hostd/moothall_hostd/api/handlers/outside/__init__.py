"""Operations for outside agents, chat services and teammates' rooms."""
