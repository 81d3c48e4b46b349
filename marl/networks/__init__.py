"""Agent networks and the policy that wraps them."""
