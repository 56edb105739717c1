package io.weirgate.spring;

import java.util.List;

/** A request's peer and forwarding header, from before Tomcat's proxy setting rewrote them. */
record OriginalPeer(String peer, String header, List<String> values) {
    static final String ATTRIBUTE = OriginalPeer.class.getName();
}
