"""Decision trees and random forests. Begin with `tree`, and then `growing`."""
