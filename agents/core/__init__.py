"""What the agents share: settings, policies, rollouts, returns and evaluation."""
