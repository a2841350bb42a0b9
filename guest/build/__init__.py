"""The file operations of an image build. They run as root in the build's guest, which may have no tools of its own."""
