"""What the host has set while the room was open."""

from dataclasses import dataclass, field

from moothall.v1 import events_pb2 as ev


@dataclass
class Settings:
    """The room's model, permission mode and rules, and the agents that the model may ask."""

    model: str = ""
    mode: str = "ask"
    rules: dict[str, ev.RuleAdded] = field(default_factory=dict)
    dropped_rules: set[tuple[str, str]] = field(default_factory=set)
    """The effect and text of those that the host removed, which the config file cannot restore."""
    agents: dict[str, ev.AgentAdded] = field(default_factory=dict)
    """By name."""

    def apply(self, body: object, actor: str) -> None:
        match body:
            case ev.RoomOpened() | ev.ModelChanged():
                self.model = body.model
            case ev.ModeChanged():
                self.mode = body.mode
            case ev.AgentAdded():
                self.agents[body.name] = body
            case ev.AgentRemoved():
                del self.agents[body.name]
            case ev.RuleAdded():
                self.rules[body.rule_id] = body
                self.dropped_rules.discard((body.effect, body.text))
            case ev.RuleRemoved():
                rule = self.rules.pop(body.rule_id)
                if actor:
                    self.dropped_rules.add((rule.effect, rule.text))
