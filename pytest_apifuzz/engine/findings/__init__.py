"""From an answer that an oracle objects to, to a finding with its scenario."""
