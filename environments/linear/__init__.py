"""Processes as linear systems, and the Kalman filter."""
