const PERL = String.raw`$s = IO::Socket::INET->new(LocalAddr => "127.0.0.1:47311", Listen => 5); exit if fork;
  while ($c = $s->accept) { 1 while <$c> =~ /\S/; print $c "HTTP/1.0 200 OK\r\n\r\nserved"; close $c }`;

/** A command that returns once a web server listens on port 47311, and leaves it running. */
export const SERVE = `perl -MIO::Socket::INET -e '${PERL}'`;
