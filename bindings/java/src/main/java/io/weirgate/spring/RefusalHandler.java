package io.weirgate.spring;

import io.weirgate.Decision;
import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletResponse;
import java.io.IOException;

/** A bean that answers refused requests, in place of the problem document. */
@FunctionalInterface
public interface RefusalHandler {
    /** The status and the rate limit headers are already set. */
    void refuse(HttpServletRequest request, HttpServletResponse response, Decision decision) throws IOException;
}
