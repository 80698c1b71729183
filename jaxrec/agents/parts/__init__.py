"""What learners are put together from. No part knows a particular learner."""
