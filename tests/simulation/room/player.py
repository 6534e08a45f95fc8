"""What the people and the agent of one simulated room have in common."""


class Player:
    """Makes moves in a world, whose room is replaced at each restart."""

    def __init__(self, world):
        self.world, self.random, self.clock = world, world.random, world.clock
        self.witness, self.reached, self.begin = world.witness, world.reached, world.begin

    @property
    def room(self):
        return self.world.room

    @property
    def state(self):
        return self.world.room.state

    def pick(self, options):
        return self.random.choice(list(options))

    def chance(self, share):
        return self.random.random() < share

    def in_threads(self):
        return self.chance(0.9 if self.world.favours_threads else 0.2)

    def some(self, ids, letter):
        """Mostly one that is open. Otherwise one that may be spent, or may never have been."""
        if ids and self.chance(0.9):
            return self.pick(ids)
        return f"{letter}{self.random.randint(1, 5)}"

    def mark(self, kind):
        return f"<{kind} {next(self.world.numbers)}>"
