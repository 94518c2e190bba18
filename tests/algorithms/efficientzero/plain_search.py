"""The searches in plain Python, one tree at a time, written to read like their definitions.

A model is a function from the number of the new state, that of its parent and an action to a reward,
a value and a list of logits.
"""

import math


def softmax(logits):
    top = max(logits)
    powers = [math.exp(logit - top) for logit in logits]
    total = sum(powers)
    return [power / total for power in powers]


class Node:
    def __init__(self, number, reward, value, logits):
        self.number, self.reward, self.estimate = number, reward, value
        self.logits, self.priors = logits, softmax(logits)
        self.actions = range(len(logits))
        self.children = {}
        self.total, self.visits = 0.0, 0

    def visits_of(self, action):
        return self.children[action].visits if action in self.children else 0


class Tree:
    def __init__(self, model, value, logits, discount):
        self.model, self.discount = model, discount
        self.root = Node(0, 0.0, value, logits)
        self.root.total, self.root.visits = value, 1
        self.below_root = []
        self.low = self.high = 0.0

    def q(self, node):
        return node.reward + self.discount * node.total / node.visits

    def normalised(self, q):
        return min(1.0, max(0.0, (q - self.low) / max(self.high - self.low, 0.01)))

    def simulate(self, action, choose):
        """Start with `action`, and follow `choose` down to an action that has not been tried."""
        path = [self.root]
        while action in path[-1].children:
            path.append(path[-1].children[action])
            action = choose(path[-1])
        number = len(self.below_root) + 1
        leaf = path[-1].children[action] = Node(number, *self.model(number, path[-1].number, action))
        self.below_root.append(leaf)
        value = leaf.estimate
        for node in reversed([*path, leaf]):
            node.total += value
            node.visits += 1
            value = node.reward + self.discount * value
        values = [self.q(node) for node in self.below_root]
        self.low, self.high = min(values), max(values)


def puct(model, value, logits, *, simulations, discount, ties=None):
    """The root's visits and value. `ties[node][action]` settles equal scores, and then the prior does."""
    tree = Tree(model, value, logits, discount)
    mean_above = []

    def choose(node):
        known = mean_above + [tree.q(child) for child in node.children.values()]
        mean_above[:] = [sum(known) / len(known) if known else 0.0]
        total = node.visits - 1
        weight = math.sqrt(total) * (1.25 + math.log((total + 19653) / 19652))

        def rank(action):
            q = tree.q(node.children[action]) if action in node.children else mean_above[0]
            score = tree.normalised(q) + node.priors[action] * weight / (1 + node.visits_of(action))
            return score, ties[node.number][action] if ties else 0, node.priors[action]

        return max(node.actions, key=rank)

    for _ in range(simulations):
        mean_above.clear()
        tree.simulate(choose(tree.root), choose)
    return [tree.root.visits_of(action) for action in tree.root.actions], tree.root.total / tree.root.visits


def gumbel(model, value, logits, *, simulations, discount, noise, candidates=16, value_scale=0.1):
    """The action, the improved policy, its value and the root's visits."""
    tree = Tree(model, value, logits, discount)
    root = tree.root

    def completed_q(node):
        tried = {action: tree.q(child) for action, child in node.children.items()}
        mixed = node.estimate
        if tried:
            mean = sum(node.priors[a] * q for a, q in tried.items()) / sum(node.priors[a] for a in tried)
            mixed = (node.estimate + (node.visits - 1) * mean) / node.visits
        return [tried.get(action, mixed) for action in node.actions]

    def improved_logits(node):
        weight = (50 + max(map(node.visits_of, node.actions))) * value_scale
        return [x + weight * tree.normalised(q) for x, q in zip(node.logits, completed_q(node), strict=True)]

    def choose(node):
        policy = softmax(improved_logits(node))
        return max(node.actions, key=lambda action: policy[action] - node.visits_of(action) / node.visits)

    def best(actions):
        scores = improved_logits(root)
        return max(actions, key=lambda action: scores[action] + noise[action])

    width = min(candidates, len(logits), simulations)
    rounds = max(1, math.ceil(math.log2(width)))
    alive = list(root.actions)
    while root.visits <= simulations:
        for _ in range(max(1, simulations // (rounds * width))):
            visited = []
            while len(visited) < width and root.visits <= simulations:
                visited.append(best([action for action in alive if action not in visited]))
                tree.simulate(visited[-1], choose)
            alive = sorted(visited) or alive
        width = max(min(2, width), width // 2)
    policy = softmax(improved_logits(root))
    worth = sum(share * q for share, q in zip(policy, completed_q(root), strict=True))
    return best(alive), policy, worth, [root.visits_of(action) for action in root.actions]
