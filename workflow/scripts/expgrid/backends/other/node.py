"""Inside the executor's job, where the rule's shell line has started the runner."""

from expgrid.runner.node import Node


class OtherNode(Node):
    is_the_rules_job = True


NODE = OtherNode
