"""The exports of tools that mark objects in pictures. A picture's classes are those of its objects."""
