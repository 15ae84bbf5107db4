"""What the end-to-end tests share: real writers, the real program, real servers, and a strict parser."""
