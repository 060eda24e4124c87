<?xml version="1.0" encoding="UTF-8"?>
<!-- A shop's broker. The tests run ActiveMQ itself with this file. -->
<beans xmlns="http://www.springframework.org/schema/beans"
       xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"
       xsi:schemaLocation="http://www.springframework.org/schema/beans http://www.springframework.org/schema/beans/spring-beans.xsd
                           http://activemq.apache.org/schema/core http://activemq.apache.org/schema/core/activemq-core.xsd">

  <bean class="org.springframework.beans.factory.config.PropertyPlaceholderConfigurer"/>

  <broker xmlns="http://activemq.apache.org/schema/core" brokerName="shop" useJmx="false"
          dataDirectory="${activemq.data}" schedulerSupport="true" offlineDurableSubscriberTimeout="604800000">

    <destinations>
      <queue physicalName="orders"/>
      <queue physicalName="Consumer.mail.VirtualTopic.shipped"/>
      <topic physicalName="prices"/>
      <topic physicalName="VirtualTopic.shipped"/>
    </destinations>

    <destinationInterceptors>
      <virtualDestinationInterceptor>
        <virtualDestinations>
          <virtualTopic name="VirtualTopic.>" prefix="Consumer.*." selectorAware="false"/>
          <compositeQueue name="payments" forwardOnly="false">
            <forwardTo>
              <queue physicalName="audit.payments"/>
              <filteredDestination selector="amount &gt; 1000" topic="audit.large"/>
            </forwardTo>
          </compositeQueue>
        </virtualDestinations>
      </virtualDestinationInterceptor>
    </destinationInterceptors>

    <destinationPolicy>
      <policyMap>
        <policyEntries>
          <policyEntry topic=">" producerFlowControl="true">
            <pendingMessageLimitStrategy>
              <constantPendingMessageLimitStrategy limit="1000"/>
            </pendingMessageLimitStrategy>
          </policyEntry>
          <policyEntry topic="prices">
            <subscriptionRecoveryPolicy>
              <fixedCountSubscriptionRecoveryPolicy maximumSize="10"/>
            </subscriptionRecoveryPolicy>
          </policyEntry>
          <policyEntry queue=">" memoryLimit="64mb" prioritizedMessages="true">
            <deadLetterStrategy>
              <individualDeadLetterStrategy queuePrefix="DLQ." useQueueForQueueMessages="true" processExpired="false"/>
            </deadLetterStrategy>
          </policyEntry>
          <policyEntry queue="audit.>" allConsumersExclusiveByDefault="true">
            <deadLetterStrategy>
              <sharedDeadLetterStrategy/>
            </deadLetterStrategy>
          </policyEntry>
        </policyEntries>
      </policyMap>
    </destinationPolicy>

    <persistenceAdapter>
      <kahaDB directory="${activemq.data}/kahadb" journalMaxFileLength="4mb"/>
    </persistenceAdapter>

    <plugins>
      <redeliveryPlugin fallbackToDeadLetter="true" sendToDlqIfMaxRetriesExceeded="true">
        <redeliveryPolicyMap>
          <redeliveryPolicyMap>
            <redeliveryPolicyEntries>
              <redeliveryPolicy queue="payments" maximumRedeliveries="2" initialRedeliveryDelay="10000" redeliveryDelay="10000"/>
            </redeliveryPolicyEntries>
            <defaultEntry>
              <redeliveryPolicy maximumRedeliveries="9" initialRedeliveryDelay="2000" redeliveryDelay="2000"
                                useExponentialBackOff="true" backOffMultiplier="2" maximumRedeliveryDelay="60000"/>
            </defaultEntry>
          </redeliveryPolicyMap>
        </redeliveryPolicyMap>
      </redeliveryPlugin>
      <statisticsBrokerPlugin/>
      <simpleAuthenticationPlugin>
        <users>
          <authenticationUser username="system" password="${system.password}" groups="admins"/>
          <authenticationUser username="shop" password="the shop's password" groups="senders"/>
          <authenticationUser username="office" password="the office's password" groups="readers, operator"/>
        </users>
      </simpleAuthenticationPlugin>
      <authorizationPlugin>
        <map>
          <authorizationMap>
            <authorizationEntries>
              <authorizationEntry queue=">" read="admins" write="admins" admin="admins"/>
              <authorizationEntry topic=">" read="admins" write="admins" admin="admins"/>
              <authorizationEntry queue="orders,payments" read="readers" write="senders" admin="senders,readers"/>
              <authorizationEntry queue="audit.>" read="operator" write="senders" admin="senders,operator"/>
              <authorizationEntry queue="Consumer.*.VirtualTopic.>" read="readers" write="senders"/>
              <authorizationEntry topic="VirtualTopic.>" write="senders"/>
              <authorizationEntry topic="prices" read="*" write="senders"/>
              <authorizationEntry topic="ActiveMQ.Advisory.>" read="*" write="*" admin="*"/>
            </authorizationEntries>
          </authorizationMap>
        </map>
      </authorizationPlugin>
    </plugins>

    <systemUsage>
      <systemUsage>
        <memoryUsage><memoryUsage percentOfJvmHeap="70"/></memoryUsage>
        <storeUsage><storeUsage limit="1 gb"/></storeUsage>
        <tempUsage><tempUsage limit="1 gb"/></tempUsage>
      </systemUsage>
    </systemUsage>

    <transportConnectors>
      <transportConnector name="openwire" uri="tcp://127.0.0.1:${openwire.port}?maximumConnections=1000&amp;wireFormat.maxFrameSize=104857600"/>
      <transportConnector name="stomp" uri="stomp://127.0.0.1:${stomp.port}"/>
    </transportConnectors>
  </broker>

  <import resource="jetty.xml"/>
</beans>
