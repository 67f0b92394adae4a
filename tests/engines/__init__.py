"""Jobs for engines that are too big to fetch for every test run."""
